"""How runs and findings show in Jupyter. The page's own styles apply."""

from html import escape

from qecwitness.model.failures import Failure
from qecwitness.report import phrases, summary
from qecwitness.search.results import Results, Run


def as_html(shown: Failure | Run | Results) -> str:
    if isinstance(shown, Failure):
        return _table(f"{shown.kind}: {shown.message}", phrases.failure_rows(shown))
    if isinstance(shown, Run):
        rows = [("", sentence) for sentence in summary.sentences(shown)]
        table = _table(f"{shown.status}: {summary.headline(shown)}", rows)
        return table + "".join(map(as_html, shown.findings))
    rows = [(str(run.status), summary.headline(run)) for run in shown.runs]
    findings = (finding for run in shown.runs for finding in run.findings)
    table = _table(f"{shown.status}: {summary.overall(shown)}", rows)
    return table + "".join(map(as_html, findings))


def _table(title: str, rows: list[tuple[str, str]]) -> str:
    cell = 'style="text-align: left; white-space: pre-wrap"'
    body = "".join(
        f"<tr><th {cell}>{escape(a)}</th><td {cell}>{escape(b)}</td></tr>" for a, b in rows
    )
    # Jupyter would typeset whatever stands between two dollar signs.
    return f'<div class="tex2jax_ignore"><p><b>{escape(title)}</b></p><table>{body}</table></div>'
