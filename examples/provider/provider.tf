terraform {
  required_providers {
    ingress = { source = "terraformprovideringress/ingress", version = "~> 0.3.0" }
  }
}

# Every setting is optional. One that is left out, such as the tokens here, comes from the
# usual NOMAD_* and CONSUL_* variables.
provider "ingress" {
  nomad = {
    address   = "https://nomad.example.com:4646"
    ca_file   = "tls/ca.pem"
    cert_file = "tls/cli.pem"
    key_file  = "tls/cli-key.pem"
  }

  consul = {
    address = "https://consul.example.com:8501"
    ca_file = "tls/ca.pem"
  }
}
