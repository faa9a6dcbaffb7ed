# The alternative to a direct pool: one Traefik on the host network that reads the Consul catalog.
variable "traefik" { type = string }
variable "consul" { type = string }
variable "port" { type = number }
variable "metrics_and_retries" { type = bool }

locals {
  # Per-request features that a direct pool enables and Traefik disables by default.
  metrics_and_retries_args = [
    "--metrics.prometheus=true",
    "--providers.file.filename=local/retry.yml",
    "--entryPoints.web.http.middlewares=retry@file",
  ]
}

job "ingress" {
  type = "system"

  group "traefik" {
    network {
      port "web" { static = var.port }
    }

    task "traefik" {
      driver = "raw_exec"

      config {
        command = var.traefik
        args = concat(var.metrics_and_retries ? local.metrics_and_retries_args : [], [
          "--global.checkNewVersion=false",
          "--global.sendAnonymousUsage=false",
          "--entryPoints.web.address=${NOMAD_ADDR_web}",
          "--providers.consulCatalog.endpoint.address=${var.consul}",
          "--providers.consulCatalog.connectAware=true",
          "--providers.consulCatalog.connectByDefault=true",
          "--providers.consulCatalog.watch=true",
          "--providers.consulCatalog.defaultRule=Host(`{{ .Name }}.example.com`)",
        ])
      }

      template {
        destination = "local/retry.yml"
        data        = "http: { middlewares: { retry: { retry: { attempts: 20 } } } }"
      }
    }
  }
}
