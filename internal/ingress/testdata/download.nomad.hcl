# Traefik is downloaded, and runs on the host. One file holds both its settings and its routes.
job "JOB" {
  group "proxy" {
    network {
      mode = "bridge"
      port "web" { static = 80 }
    }

    task "proxy" {
      driver = "exec"
      user   = "edge"
      env { VERSION = "v2.11.2" }

      artifact {
        source = "https://downloads.example/traefik_${VERSION}_linux_${attr.cpu.arch}.tar.gz"
      }

      config {
        command = "local/traefik"
        args    = ["--configfile", "local/all.toml"]
      }

      template {
        destination = "local/all.toml"
        data        = <<TOML
providers.file.filename = "local/all.toml"

[entryPoints.web]
	address = ":80"

[http.routers.everywhere]
	rule = "Path(`/ping`)"
	service = "ping@internal"
TOML
      }
    }
  }
}
