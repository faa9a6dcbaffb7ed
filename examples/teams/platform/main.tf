# The platform team's workspace owns the job and its settings, and none of the services in it.
resource "ingress_job" "this" {
  port_range = { from = 10000, to = 10999 }
}
