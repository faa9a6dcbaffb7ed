resource "ingress_consul_join" "federation" {
  agent     = "https://10.0.0.10:8501"
  addresses = ["10.1.0.10", "10.1.0.11", "10.1.0.12"] # Servers of the other datacenter.
  wan       = true
}
