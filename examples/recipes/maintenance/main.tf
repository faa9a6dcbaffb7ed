resource "ingress_service" "wiki" {
  pool        = "main"
  name        = "wiki"
  hosts       = ["wiki.example.com"]
  middlewares = ["maintenance@file"]
}
