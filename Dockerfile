# The decoding environment, without the training stack. It also runs as a Hugging Face Space.
FROM python:3.12-slim

# Spaces run as user 1000.
RUN useradd --create-home --uid 1000 user
USER user
WORKDIR /home/user/app
ENV PATH=/home/user/venv/bin:$PATH PORT=7860

COPY --chown=user pyproject.toml README.md LICENSE ./
COPY --chown=user src src
RUN python -m venv /home/user/venv && pip install --no-cache-dir ".[serve]"

# Builds every level and poses an episode, so a broken image fails here and a good one starts warm.
RUN python -c "import qecwitness.gym.server.asgi"

EXPOSE 7860
HEALTHCHECK CMD python -c "import httpx; httpx.get('http://127.0.0.1:$PORT/healthz').raise_for_status()"
CMD ["sh", "-c", "exec qecwitness serve --host 0.0.0.0 --port $PORT"]
