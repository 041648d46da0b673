# pixgate with an agent beside it. In the folder that the agent is to work on:
#
#   export PIXGATE_ACCESS_TOKEN=$(openssl rand -hex 16) ANTHROPIC_API_KEY=...
#   docker compose --file path/to/deploy/compose.yaml run --rm agent
#
# The inspector is then at http://127.0.0.1:7494/_pixgate/key/$PIXGATE_ACCESS_TOKEN/_pixgate/

services:
  pixgate:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: pixgate
    environment:
      PIXGATE_ACCESS_TOKEN: ${PIXGATE_ACCESS_TOKEN:?choose a token, such as the output of openssl rand -hex 16}
    ports:
      - 127.0.0.1:7494:7494
    volumes:
      - store:/data
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # A little more than limits.shutdown_timeout, so that open streams can end.
    stop_grace_period: 125s
    restart: unless-stopped

  agent:
    image: node:22-bookworm
    command: [npx, --yes, "@anthropic-ai/claude-code"]
    environment:
      ANTHROPIC_BASE_URL: http://pixgate:7494/_pixgate/key/${PIXGATE_ACCESS_TOKEN}/anthropic
      ANTHROPIC_API_KEY:
    user: node
    working_dir: /workspace
    volumes:
      - ${PWD}:/workspace
    stdin_open: true
    tty: true
    depends_on:
      pixgate:
        condition: service_healthy

volumes:
  store:
