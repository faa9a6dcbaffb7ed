import {
  to       = ingress_pool.main
  identity = { job = "ingress", name = "main" }
}
