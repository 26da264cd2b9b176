# Written by `nearsight compose`. Start it with `docker compose up`; the run goes in ./runs.
# To exit with the run's own code, add --exit-code-from server.
# Each agent has a network that only the server shares, and a volume with only its own key.

x-confined: &confined
  image: ${COMPOSE_PROJECT_NAME:-local}-nearsight
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-agent: &agent
  <<: *confined
  pull_policy: never
  depends_on: [server]
  restart: on-failure
  mem_limit: 5120m
  memswap_limit: 5120m
  pids_limit: 256
  command: ["agent", "/key/agent.key", "--server", "server", "--supervised", "--timeout", "180"]

# The host gets no address on these networks, so an agent has no way to its services.
x-network: &network
  internal: true
  driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}

services:
  server:
    <<: *confined
    pull_policy: build
    build:
      context: "."
      args: [BASE_IMAGE, PIP_FIND_LINKS, PIP_NO_INDEX]
    # Root only until it has dealt out the keys. Then it becomes the owner of this folder.
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE, KILL, SETGID, SETUID]
    working_dir: /project
    command: ["serve-in-compose"]
    networks: [agent-0, agent-1, agent-2, agent-3]
    volumes:
      - .:/project
      - key-server:/keys/server
      - key-agent-0:/keys/agent-0
      - key-agent-1:/keys/agent-1
      - key-agent-2:/keys/agent-2
      - key-agent-3:/keys/agent-3

  agent-0:
    <<: *agent
    networks: [agent-0]
    volumes: ["key-agent-0:/key:ro"]

  agent-1:
    <<: *agent
    networks: [agent-1]
    volumes: ["key-agent-1:/key:ro"]

  agent-2:
    <<: *agent
    networks: [agent-2]
    volumes: ["key-agent-2:/key:ro"]

  agent-3:
    <<: *agent
    networks: [agent-3]
    volumes: ["key-agent-3:/key:ro"]

networks:
  agent-0: {<<: *network}
  agent-1: {<<: *network}
  agent-2: {<<: *network}
  agent-3: {<<: *network}

volumes:
  key-server:
  key-agent-0:
  key-agent-1:
  key-agent-2:
  key-agent-3:
