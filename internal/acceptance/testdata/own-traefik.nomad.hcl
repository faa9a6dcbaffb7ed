# A Traefik as teams run it without the provider. It reads both catalogs and a file, and is in the mesh as "traefik".
job "traefik" {
  type = "system"

  group "traefik" {
    network {
      mode = "host"
      port "web" { static = 80 }
      port "websecure" { static = 443 }
      port "postgres" { static = 5432 }
      port "dns" { static = 53 }
    }

    service {
      name = "traefik"
      port = "web"
      task = "traefik"
      connect { native = true }
    }

    task "traefik" {
      driver = "raw_exec"
      config {
        command = "TRAEFIK_PATH"
        args    = ["--configFile=local/traefik.yml"]
      }
      identity { env = true }

      template {
        destination     = "local/traefik.yml"
        left_delimiter  = "[["
        right_delimiter = "]]"
        data            = <<-EOT
          global: { checkNewVersion: false, sendAnonymousUsage: false }
          entryPoints:
            web: { address: ":80", http: { redirections: { entryPoint: { to: websecure } } } }
            websecure: { address: ":443", asDefault: true, http: { tls: {}, middlewares: [lan@file] } }
            postgres: { address: ":5432" }
            dns: { address: ":53/udp" }
          certificatesResolvers:
            letsencrypt:
              acme:
                email: ops@example.com
                caServer: "ACME_DIRECTORY_URL"
                caCertificates: [local/acme-ca.pem]
                keyType: EC256
                storage: local/acme.json
                httpChallenge: { entryPoint: web }
          providers:
            file: { directory: local/dynamic }
            consulCatalog:
              connectAware: true
              watch: true
              exposedByDefault: false
              defaultRule: "Host(`{{ .Name }}.example.com`)"
            nomad:
              endpoint: { address: "unix:///proc/self/cwd/secrets/api.sock" }
              exposedByDefault: false
              defaultRule: "Host(`{{ .Name }}.example.com`)"
        EOT
      }

      template {
        destination = "local/dynamic/dynamic.yml"
        data        = <<-EOT
          http:
            middlewares:
              lan: { ipAllowList: { sourceRange: ["ALLOWED_IP", "LOAD_BALANCER_IP"] } }
              staff: { basicAuth: { users: ["STAFF_USER"] } }
        EOT
      }

      template {
        destination = "local/acme-ca.pem"
        data        = file("tls/acme-ca.pem")
      }

      template {
        destination = "local/dynamic/tls.yml"
        data        = jsonencode({ tls = { certificates = [{ certFile = file("tls/chain.pem"), keyFile = file("tls/key.pem") }] } })
      }
    }
  }
}
