# One sidecar has every upstream, ports and entrypoints differ in name, and Traefik is one task of three.
job "JOB" {
  type = "system"

  group "proxy" {
    network {
      mode = "bridge"
      port "http" { static = 80 }
      port "pg" { static = 5432 }
      port "graphs" { static = 3000 }
      port "vault" { static = 8200 }
    }

    service {
      name = "edge"
      port = "http"
      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "postgres"
              local_bind_port  = 15432
            }
            upstreams {
              destination_name = "grafana"
              local_bind_port  = 13000
            }
            upstreams {
              destination_name = "vault"
              local_bind_port  = 18200
            }
          }
        }
        sidecar_task {
          config { image = "envoy:pinned" }
          resources { memory = 64 }
        }
      }
    }

    task "traefik-certificates" {
      driver = "docker"
      lifecycle { hook = "prestart" }
      config { image = "traefik:v3.1" }
    }

    task "traefik-logs" {
      driver = "docker"
      config { image = "shipper:1" }
    }

    task "main" {
      driver = "docker"
      config {
        image   = "traefik:v3.1@sha256:0a"
        ports   = ["http", "pg", "graphs", "vault"]
        volumes = ["./local/etc:/etc/traefik:ro", "/srv/acme:/acme"]
      }

      template {
        destination = "local/etc/traefik.yml"
        data        = <<YAML
entryPoints:
  web: { address: ":80" }
  Postgres_RW:
    address: "0.0.0.0:{{ env "NOMAD_PORT_pg" }}"
  graphs:
    address: ":3000"
  vault:
    address: ":8200"
providers:
  file:
    directory: /etc/traefik/routes/
YAML
      }

      template {
        destination = "/local/etc/routes/mesh.yml"
        change_mode = "noop"
        data        = <<YAML
tcp:
  routers:
    sql: { entryPoints: [Postgres_RW], rule: "HostSNI(`*`)", service: sql }
  services:
    sql:
      loadBalancer:
        servers:
          - address: {{ env "NOMAD_UPSTREAM_ADDR_postgres" }}
http:
  routers:
    graphs:
      entryPoints: [graphs]
      rule: PathPrefix(`/`)
      service: grafana@file
    graphs-by-name:
      entryPoints: [web]
      rule: Host(`graphs.example`)
      service: grafana
    dashboard:
      entryPoints: [web]
      rule: Host(`traefik.example`)
      service: api@internal
    vault:
      entryPoints: [vault]
      rule: PathPrefix(`/`)
      middlewares: [login]
      service: vault
  middlewares:
    login:
      basicAuth: { users: ["admin:hunter2"] }
  services:
    grafana:
      loadBalancer:
        servers: [{ url: "http://localhost:13000/" }]
    vault:
      loadBalancer:
        servers: [{ url: "http://127.0.0.1:18200" }]
YAML
      }
    }
  }
}
