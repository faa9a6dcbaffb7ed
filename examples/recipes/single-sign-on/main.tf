resource "ingress_service" "grafana" {
  pool        = "main"
  name        = "grafana"
  hosts       = ["grafana.example.com"]
  middlewares = ["sso@file"]
}
