resource "ingress_consul_join" "discovered" {
  agent = "https://10.0.1.21:8501"

  discover = {
    aws = {
      region    = "eu-west-1"
      tag_key   = "consul-cluster"
      tag_value = "production"
    }
  }
}
