terraform {
  required_providers {
    ingress = { source = "terraformprovideringress/ingress", version = "~> 0.3.0" }
  }
}
