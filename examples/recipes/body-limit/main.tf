resource "ingress_service" "uploads" {
  pool        = "main"
  name        = "uploads"
  hosts       = ["uploads.example.com"]
  middlewares = ["max-10mb@file"]
}
