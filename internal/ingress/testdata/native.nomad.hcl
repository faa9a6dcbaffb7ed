# Traefik speaks to the mesh itself, takes its routes from Consul's tags, and has no file provider.
job "JOB" {
  type = "system"

  group "proxy" {
    network {
      mode = "bridge"
      port "https" {
        static = 443
        to     = 8443
      }
    }

    service {
      name = "edge"
      port = "https"
      connect { native = true }
    }

    task "edge" {
      driver = "docker"
      config {
        image   = "traefik:3"
        ports   = ["https"]
        command = "--configFile=/conf/static.yaml"
        mount {
          type   = "bind"
          source = "secrets/static.yaml"
          target = "/conf/static.yaml"
        }
      }

      template {
        destination     = "${NOMAD_SECRETS_DIR}/static.yaml"
        left_delimiter  = "[["
        right_delimiter = "]]"
        data            = <<YAML
---
entrypoints:
  secure:
    address: :[[ env "NOMAD_PORT_https" ]]
providers:
  consulCatalog:
    connectAware: true
    defaultRule: "Host(`{{ .Name }}.example`)"
    endpoint:
      token: [[ with nomadVar "nomad/jobs" ]][[ .token ]][[ end ]]
YAML
      }
    }
  }
}
