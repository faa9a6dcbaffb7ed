# The most common kind of Traefik job: one instance in the host's network, with flags, and routes from Consul's catalog.

variable "port" { type = number }

job "JOB" {
  group "edge" {
    task "server" {
      driver = "raw_exec"

      config {
        command = "TRAEFIK"
        args = [
          "--global.checkNewVersion=false",
          "--api.insecure",
          "--entryPoints.traefik.address=:${var.port}",
          "--providers.consulCatalog.endpoint.address=${attr.unique.network.ip-address}:8500",
          "--providers.consulCatalog.refreshInterval=1s",
        ]
      }
    }
  }
}
