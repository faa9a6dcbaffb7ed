# The provider line is needed because Terraform would give a consul_* type to the Consul
# provider. The same resource as ingress_consul_join needs none.
resource "consul_join" "client" {
  provider  = ingress
  agent     = "https://10.0.1.20:8501"
  addresses = ["10.0.0.10", "10.0.0.11", "10.0.0.12"]
}
