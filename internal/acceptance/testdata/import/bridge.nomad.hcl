# A Traefik job as its owner wrote it, with a port, a sidecar and a route for each entry of a map.
# The tests put in the job's name and the programs' paths, and make their own variations by replacing text.

variable "exposed" { type = map(number) }
variable "style" { type = string }

locals {
  toml = {
    args = ["--configFile=local/traefik.toml"]
    files = {
      "local/traefik.toml" = <<-TOML
        # The last two belong to the platform team.
        [entryPoints]
        %{~ for name, port in var.exposed }
          [entryPoints.${name}]
            address = ":${port}"
        %{~ endfor }
          [entryPoints.traefik]
            address = ":8081"
          [entryPoints.metrics]
            address = ":8082"

        [global]
          checkNewVersion = false

        [api]
          insecure = true

        [metrics.prometheus]
          entryPoint = "metrics"

        [providers.file]
          directory = "local/traefik"
      TOML

      "local/traefik/conf.toml" = <<-TOML
        [tcp.routers]
        %{~ for name, port in var.exposed }
          [tcp.routers.${name}]
            entryPoints = ["${name}"]
            rule        = "HostSNI(`*`)"
            service     = "${name}"
        %{~ endfor }

        [tcp.services]
        %{~ for name, port in var.exposed }
          [tcp.services.${name}.loadBalancer]
            [[tcp.services.${name}.loadBalancer.servers]]
              address = "localhost:${port + 1}"
        %{~ endfor }
      TOML
    }
  }

  # Routers and services have names of their own, and ports come from Nomad's variables.
  routes_yaml = <<-YAML
    tcp:
        routers:
    %{~ for name, port in var.exposed }
            to-${name}:
                entryPoints: [${name}]
                rule: HostSNI(`*`)  # anything
                service: mesh-${port}
    %{~ endfor }
        services:
    %{~ for name, port in var.exposed }
            mesh-${port}:
                loadBalancer:
                    servers:
                    - address: {{ env "NOMAD_UPSTREAM_ADDR_${replace(name, "-", "_")}" }}
    %{~ endfor }
  YAML

  static_yaml = <<-YAML
    global: {checkNewVersion: false}
    entrypoints:
    %{~ for name, port in var.exposed }
        ${name}:
            address: ':{{ env "NOMAD_PORT_${replace(name, "-", "_")}" }}'
    %{~ endfor }

    # Saved on Windows.
    providers:
        file:
            filename: {{ env "NOMAD_TASK_DIR" }}/routes.yml
  YAML

  # Traefik ignores flags once it has a file.
  yaml = {
    args = ["--configfile", "$${NOMAD_TASK_DIR}/traefik.yml", "--entrypoints.ignored.address=:81"]
    files = {
      "local/traefik.yml" = replace(local.static_yaml, "\n", "\r\n")
      "local/routes.yml"  = local.routes_yaml
    }
  }

  flags = {
    args = concat(
      [for name, port in var.exposed : "--entrypoints.${name}.address=:$${NOMAD_PORT_${replace(name, "-", "_")}}"],
      ["--providers.file.filename=$${NOMAD_TASK_DIR}/routes.yml", "--global.checknewversion=false"],
    )
    files = { "local/routes.yml" = local.routes_yaml }
  }

  traefik = { toml = local.toml, yaml = local.yaml, flags = local.flags }[var.style]
}

job "JOB" {
  type        = "system"
  datacenters = ["dc1"]

  group "traefik" {
    update {
      min_healthy_time = "1s"
    }

    network {
      mode = "bridge"

      dynamic "port" {
        for_each = var.exposed
        labels   = [port.key]
        content {
          static = port.value
          to     = port.value
        }
      }
      port "dashboard" { to = 8081 }
      port "metrics" { to = 8082 }
    }

    dynamic "service" {
      for_each = var.exposed
      content {
        name = "traefik-${service.key}"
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
              command = "CONSUL"
              args = [
                "connect", "proxy", "-http-addr", "$${attr.unique.network.ip-address}:8500",
                "-sidecar-for", "_nomad-task-$${NOMAD_ALLOC_ID}-group-traefik-traefik-${service.key}-${service.key}",
              ]
            }
          }
        }
      }
    }

    task "traefik" {
      driver = "raw_exec"

      config {
        command = "TRAEFIK"
        args    = local.traefik.args
      }

      dynamic "template" {
        for_each = local.traefik.files
        content {
          destination = template.key
          data        = template.value
        }
      }
    }
  }
}
