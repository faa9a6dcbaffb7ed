variable "registry_password" {
  type      = string
  sensitive = true
}

resource "ingress_job" "tuned" {
  name     = "ingress-tuned"
  priority = 80

  traefik = {
    image      = "registry.example.com/traefik:v3.7.13"
    access_log = true
    env        = { TZ = "Europe/Berlin" }

    static_config = yamlencode({
      log       = { format = "json" }
      accessLog = { format = "json" }
    })

    driver_config = jsonencode({
      auth     = { username = "puller", password = var.registry_password }
      cap_drop = ["all"]
      cap_add  = ["net_bind_service"]
      logging  = { type = "journald", config = [{ tag = "ingress-$${NOMAD_GROUP_NAME}" }] }
    })
  }
}
