// The page on which a person plays an episode. Whatever the server sends is shown as text.
const $ = id => document.getElementById(id);
const all = selector => [...document.querySelectorAll(selector)];
// A client of its own, so that a busy anonymous caller cannot push this page's episode out.
const client_id = crypto.getRandomValues(new Uint32Array(4)).join("-");
const REWARDS = {
  logical_correction: "Your answer flips the logical observables just as the noise did.",
  syndrome_consistency: "The share of the checks that your answer explains.",
  hamming_overlap: "How much your qubits overlap with PyMatching's.",
  format_compliance: "The answer is written as asked: 1, or 0.5 if it had to be picked out of other text.",
  pymatching_beat: "A bonus for being right where PyMatching is wrong, which is rare.",
};
// Each new episode takes the next turn. A reply that comes after its turn has ended is dropped.
let turn = 0, episode, level, truth;

async function call(path, body) {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && post).catch(() => null);
  const reply = await response?.json().catch(() => null);
  if (!reply) throw new Error("The server does not answer. Start it again if it has stopped, and try once more.");
  if (!response.ok) throw Object.assign(new Error(reply.detail), { gone: response.status === 410 });
  return reply;
}

// An action is given a function that says whether its turn is still on.
const reporting = action => async event => {
  event?.preventDefault();
  $("error").textContent = "";
  const started = action(() => turn === mine), mine = turn;
  try { await started; } catch (error) { if (turn === mine) $("error").textContent = error.message; }
};

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return $("lattice").appendChild(node);
}

const mean = points => [0, 1].map(axis => points.reduce((sum, point) => sum + point[axis], 0) / points.length);

// Nearest neighbours are 100 apart. Qubits without coordinates go on a ring.
function places() {
  const { geometry } = level, count = geometry.bases.length;
  const ring = [...geometry.bases].map((_, q) => [Math.cos, Math.sin].map(f => f(2 * Math.PI * q / count)));
  const points = geometry.positions.length ? geometry.positions : ring;
  let gap = Infinity;
  for (const [x, y] of points) for (const [u, v] of points) gap = Math.min(gap, Math.hypot(x - u, y - v) || gap);
  return points.map(point => point.map(value => 100 * value / (isFinite(gap) ? gap : 1)));
}

// A check on two qubits becomes a triangle that points away from the middle.
function outline(points, middle) {
  if (points.length === 1) return [[0, 0], [60, -25], [25, -60]].map(([x, y]) => [points[0][0] + x, points[0][1] + y]);
  if (points.length === 2) {
    const [[x, y], [u, v]] = points, [cx, cy] = mean(points), scale = 55 / (Math.hypot(u - x, v - y) || 1);
    const side = (v - y) * (cx - middle[0]) + (x - u) * (cy - middle[1]) < 0 ? -scale : scale;
    points = [...points, [cx + side * (v - y), cy + side * (x - u)]];
  }
  const [cx, cy] = mean(points), angle = ([x, y]) => Math.atan2(y - cy, x - cx);
  return points.sort((a, b) => angle(a) - angle(b));
}

const fired = () => level.geometry.detectors.filter((_, index) => episode.syndrome[index]);

function drawLattice() {
  const { checks, observables } = level.geometry;
  const at = places(), [xs, ys] = [0, 1].map(axis => at.map(point => point[axis]));
  const left = Math.min(...xs) - 65, top = Math.min(...ys) - 65;
  $("lattice").replaceChildren();
  $("lattice").setAttribute("viewBox", [left, top, Math.max(...xs) + 65 - left, Math.max(...ys) + 65 - top].join(" "));
  // Where an unseen check lies on one that counts, as in a colour code, it would only hide it.
  const covered = check => checks.some(seen => seen.read_out && check.qubits.every(q => seen.qubits.includes(q)) && check.qubits.length !== 2);
  for (const check of checks.filter(check => check.read_out || !covered(check)).reverse()) {
    const points = outline(check.qubits.map(q => at[q]), mean(at)), [x, y] = mean(points);
    shape("polygon", { points: points.join(" "), class: check.read_out ? "check" : "check other", "data-check": check.name });
    shape("text", { x, y }, check.name);
  }
  at.forEach(([x, y], q) => {
    if (observables.some(qubits => qubits.includes(q))) shape("circle", { cx: x, cy: y, r: 24, class: "observable" });
    const node = shape("circle", { cx: x, cy: y, r: 19, class: "qubit", role: "button", tabindex: 0, "aria-label": `qubit ${q}`, "data-qubit": q });
    shape("text", { x, y }, q);
    node.onclick = () => toggleQubit(q);
    node.onkeydown = event => { if ([" ", "Enter"].includes(event.key)) { event.preventDefault(); toggleQubit(q); } };
  });
}

function drawFlips() {
  $("flips").replaceChildren("Observables to flip: ");
  for (let index = 0; index < level.num_observables; index++) {
    const button = Object.assign(document.createElement("button"), { textContent: `L${index}`, onclick: () => toggleFlip(index) });
    $("flips").append(button, " ");
  }
}

function eventRows() {
  if (!level.geometry) return [[episode.syndrome.flatMap((bit, index) => bit ? [`D${index}`] : []).join(" ") || "None."]];
  const rounds = [...new Set(level.geometry.detectors.map(detector => detector.round))].sort((a, b) => (a ?? Infinity) - (b ?? Infinity));
  const events = fired(), checks = [...new Set(events.flatMap(event => event.check.split("+")))].sort();
  const dots = (check, round) => "●".repeat(events.filter(e => e.round === round && e.check.split("+").includes(check)).length) || "·";
  const rows = checks.map(check => [check, ...rounds.map(round => dots(check, round))]);
  return rows.length ? [["round", ...rounds.map(round => round ?? "readout")], ...rows] : [["None."]];
}

function fillTable(table, rows) {
  table.replaceChildren();
  for (const cells of rows) {
    const row = table.insertRow();
    for (const content of cells) {
      const cell = row.insertCell();
      cell.append(...[content].flat());
      cell.className = cell.textContent.startsWith("●") ? "fired" : "";
    }
  }
}

const pairs = () => [...$("answer").value.toUpperCase().matchAll(/(\d+) *: *([XYZ])/g)].map(pair => [+pair[1], pair[2]]);
const flips = () => new Set([...$("answer").value.matchAll(/L(\d+)/gi)].map(name => +name[1]));

function showAnswer(text) {
  if (text !== undefined) $("answer").value = text;
  if (!level.geometry) return all("#flips button").forEach((button, index) => button.setAttribute("aria-pressed", flips().has(index)));
  const frame = new Map(pairs()), { bases, checks } = level.geometry;
  for (const node of all(".qubit")) {
    const q = +node.dataset.qubit;
    node.setAttribute("aria-pressed", frame.has(q));
    node.nextSibling.textContent = frame.has(q) ? `${q}:${frame.get(q)}` : q;
  }
  const flipped = pairs().filter(([q, pauli]) => pauli !== bases[q]), events = fired();
  const changes = check => events.filter(e => e.check.split("+").includes(check.name)).length + flipped.filter(([q]) => check.qubits.includes(q)).length;
  const odd = checks.filter(check => check.read_out && changes(check) % 2).map(check => check.name);
  for (const node of all(".check")) node.classList.toggle("odd", odd.includes(node.dataset.check));
  $("progress").textContent = odd.length ? `Still to explain: ${odd.join(", ")}.` : "Every check is explained.";
}

function toggleQubit(q) {
  const frame = new Map(pairs());
  if (!frame.delete(q)) frame.set(q, level.geometry.bases[q] === "X" ? "Z" : "X");
  showAnswer([...frame].sort((a, b) => a[0] - b[0]).map(pair => pair.join(":")).join(", ") || "none");
}

function toggleFlip(index) {
  const chosen = flips();
  if (!chosen.delete(index)) chosen.add(index);
  showAnswer([...chosen].sort((a, b) => a - b).map(each => `L${each}`).join(", ") || "none");
}

async function newEpisode(isCurrent) {
  turn++;
  $("submit").disabled = $("hint").disabled = $("result").hidden = true;
  // A restarted server may offer other levels.
  const names = (await call("healthz")).levels, wanted = $("level").value;
  if (!isCurrent()) return;
  $("level").replaceChildren(...names.map(name => new Option(name, name)));
  const name = $("level").value = names.includes(wanted) ? wanted : "L2_target";
  const replies = await Promise.all([call("reset", { level: name, client_id }), call(`level?name=${encodeURIComponent(name)}`)]);
  if (!isCurrent()) return;
  [{ observation: episode }, level] = replies;
  for (const node of all(".lattice")) node.hidden = !level.geometry;
  for (const node of all(".flat")) node.hidden = !!level.geometry;
  if (level.geometry) drawLattice(); else { drawFlips(); $("asked").open = true; }
  fillTable($("events"), eventRows());
  showAnswer("none");
  $("prompt").textContent = episode.prompt;
  $("hint").hidden = !("pymatching_beat" in level.weights);
  $("submit").disabled = $("hint").disabled = false;
}

function showResult(reward, { rewards, reference, pymatching_correct }) {
  const right = rewards.syndrome_consistency < 1 ? "The observable is right, but some checks are unexplained" : "You won: the logical state survived";
  const verdict = !rewards.format_compliance ? "That could not be read as an answer" : rewards.logical_correction ? right : "A logical error";
  $("verdict").textContent = `${verdict}. Reward ${reward.toFixed(2)}`;
  $("verdict").className = rewards.logical_correction ? "right" : "";
  $("truth").textContent = `A right answer is ${truth}.`;
  $("reference").textContent = reference === null ? "PyMatching cannot decode this level." :
    `PyMatching answers ${reference}, which is ${pymatching_correct ? "right" : "wrong. No decoder is always right, since different noise can give the same events"}.`;
  const note = name => Object.assign(document.createElement("small"), { textContent: REWARDS[name] });
  fillTable($("rewards"), Object.entries(rewards).map(([name, value]) => [[name, note(name)], `${value.toFixed(2)} × ${level.weights[name].toFixed(2)}`]));
  $("result").hidden = false;
}

$("new").onclick = $("next").onclick = $("level").onchange = reporting(newEpisode);
$("answer").oninput = () => level && showAnswer();
$("reveal").onclick = () => showAnswer(truth);
$("hint").onclick = reporting(async isCurrent => {
  const { text } = await call("decode", { level: episode.level, syndrome: episode.syndrome });
  if (isCurrent()) showAnswer(text);
});
$("form").onsubmit = reporting(async isCurrent => {
  $("submit").disabled = true;
  try {
    const { reward, observation } = await call("step", { action: { episode_id: episode.episode_id, text: $("answer").value } });
    if (!isCurrent()) return;
    truth = observation.truth;
    showResult(reward, observation);
  } catch (error) {
    if (!isCurrent()) return;
    if (!error.gone) {
      $("submit").disabled = false;
      throw error;
    }
    await reporting(newEpisode)();
    $("error").textContent ||= "That episode had expired, or the server was restarted, so it could not be scored. Here is a new one.";
  }
});
reporting(newEpisode)();
