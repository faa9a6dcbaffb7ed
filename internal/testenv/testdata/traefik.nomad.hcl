# A hand-written job that routes one port to a backend through Traefik and Consul's built-in proxy.

variable "backend" { type = string }
variable "port" { type = number }
variable "driver" { type = string }
variable "host_network" { default = "default" }

# Executable paths, or image names for the Docker driver.
variable "traefik" { type = string }
variable "consul" { type = string }

# Whether the proxy uses the Consul ACL token that Nomad obtains for the service.
variable "acls" { default = false }

locals {
  traefik_args = [
    "--entrypoints.in.address=:${var.port}",
    "--providers.file.filename=$${NOMAD_TASK_DIR}/routes.toml",
    "--global.checknewversion=false",
  ]
  proxy_args = concat([
    "connect", "proxy", "-http-addr", "$${attr.unique.network.ip-address}:8500",
    "-sidecar-for", "_nomad-task-$${NOMAD_ALLOC_ID}-group-traefik-traefik-${var.backend}-in",
  ], var.acls ? ["-token-file", "$${NOMAD_SECRETS_DIR}/si_token"] : [])
}

job "JOB" {
  type = "system"

  group "traefik" {
    network {
      mode = "bridge"
      port "in" {
        static       = var.port
        to           = var.port
        host_network = var.host_network
      }
    }

    service {
      name = "traefik-${var.backend}"
      port = "in"
      connect {
        sidecar_service {
          disable_default_tcp_check = true
          proxy {
            upstreams {
              destination_name = var.backend
              local_bind_port  = var.port + 1
            }
          }
        }
        sidecar_task {
          driver = var.driver
          config {
            RUN  = var.consul
            args = local.proxy_args
          }
        }
      }
    }

    task "traefik" {
      driver = var.driver
      config {
        RUN  = var.traefik
        args = local.traefik_args
      }
      template {
        destination = "local/routes.toml"
        data        = <<-TOML
          [tcp.routers.in]
          rule = "HostSNI(`*`)"
          service = "in"
          [[tcp.services.in.loadBalancer.servers]]
          address = "127.0.0.1:${var.port + 1}"
        TOML
      }
    }
  }
}
