# The most common kind: host networking, flags, and services that Nomad itself discovers.
job "JOB" {
  datacenters = ["home"]

  update {
    canary       = 1
    auto_promote = true
    auto_revert  = true
  }

  group "proxy" {
    count = 2
    meta { release = "v2.5.7" }

    constraint {
      attribute = "${meta.role}"
      value     = "edge"
    }

    network {
      port "http" { static = 80 }
      port "db" { static = 8080 }
    }

    service {
      name     = "edge"
      port     = "http"
      provider = "nomad"
    }

    task "server" {
      driver = "docker"
      config {
        image = "mirror.example/library/traefik:${NOMAD_META_release}"
        ports = ["http", "db"]
        args  = ["--api.insecure", "--entrypoints.web.address=:${NOMAD_PORT_http}", "--providers.nomad"]
        auth {
          username = "puller"
          password = "hunter2"
        }
      }
    }
  }
}
