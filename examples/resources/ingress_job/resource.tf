# Traefik in Docker, on every node.
resource "ingress_job" "this" {}

# A second job, on the edge nodes only.
resource "ingress_job" "edge" {
  name        = "ingress-edge"
  constraints = [{ attribute = "$${node.class}", value = "edge" }]
  port_range  = { from = 9000, to = 9999 }

  traefik = { memory = 256, access_log = true }
  update  = { max_parallel = 2, drain = "20s" }
}
