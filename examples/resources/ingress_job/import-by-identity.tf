import {
  to       = ingress_job.edge
  identity = { name = "ingress-edge", namespace = "platform" }
}
