# The baseline without the provider: one Traefik with a port, a sidecar and a route for each entry of var.ports.
# A service is deployed by adding an entry and running the job again.

variable "ports" { type = map(number) }
variable "http" { type = bool }
variable "traefik" { type = string }
variable "consul" { type = string }

job "ingress" {
  type = "system"

  # Shortens the wait between measurements. On one node, no measured interval depends on it.
  update { min_healthy_time = "1s" }

  group "traefik" {
    network {
      mode = "bridge"
      port "metrics" { to = 8082 }

      dynamic "port" {
        for_each = var.ports
        labels   = [port.key]
        content {
          static = port.value
          to     = port.value
        }
      }
    }

    dynamic "service" {
      for_each = var.ports
      content {
        name = "by-hand-${service.key}"
        port = service.key
        connect {
          sidecar_service {
            disable_default_tcp_check = true
            proxy {
              upstreams {
                destination_name = service.key
                local_bind_port  = service.value + 1
              }
            }
          }
          sidecar_task {
            driver = "raw_exec"
            config {
              command = var.consul
              args = [
                "connect", "proxy", "-http-addr", "$${attr.unique.network.ip-address}:8500",
                "-sidecar-for", "_nomad-task-$${NOMAD_ALLOC_ID}-group-traefik-by-hand-${service.key}-${service.key}",
              ]
            }
          }
        }
      }
    }

    task "traefik" {
      driver = "raw_exec"
      config {
        command = var.traefik
        args    = ["--configFile=$${NOMAD_TASK_DIR}/static.yml"]
      }

      template {
        destination = "local/static.yml"
        data        = <<-YAML
          global: { checkNewVersion: false }
          metrics: { prometheus: { entryPoint: metrics } }
          providers: { file: { filename: '{{ env "NOMAD_TASK_DIR" }}/routes.yml' } }
          entryPoints: {
            metrics: { address: ":8082" },
            %{for name, port in var.ports}${name}: { address: ":${port}" }, %{endfor}
          }
        YAML
      }

      template {
        destination = "local/routes.yml"
        data = var.http ? yamlencode({ http = {
          routers  = { for name, port in var.ports : name => { entryPoints = [name], rule = "PathPrefix(`/`)", service = name } }
          services = { for name, port in var.ports : name => { loadBalancer = { servers = [{ url = "http://127.0.0.1:${port + 1}" }] } } }
          } }) : yamlencode({ tcp = {
          routers  = { for name, port in var.ports : name => { entryPoints = [name], rule = "HostSNI(`*`)", service = name } }
          services = { for name, port in var.ports : name => { loadBalancer = { servers = [{ address = "127.0.0.1:${port + 1}" }] } } }
        } })
      }
    }
  }
}
