# Ports 80, 443 and 5432, and 16 spare ports from the job's port_range, on every node.
resource "ingress_pool" "main" {
  name       = "main"
  http_port  = 80
  https_port = 443
  ports      = [5432]
}
