resource "ingress_service" "api" {
  pool        = "main"
  name        = "api"
  hosts       = ["api.example.com"]
  middlewares = ["cors@file"]
}
