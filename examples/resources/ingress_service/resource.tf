# Port 3000 of every node leads to the mesh service "grafana". With no pool, it gets a Traefik of its own.
resource "ingress_service" "grafana" {
  name = "grafana"
  port = 3000
}

# A free port, for HTTP from one network to a service of another name.
resource "ingress_service" "uploads" {
  name          = "uploads"
  destination   = "object-store"
  protocol      = "http"
  read_timeout  = "10m"
  allowed_cidrs = ["10.0.0.0/8"]
}

output "uploads_port" {
  value = ingress_service.uploads.port
}
