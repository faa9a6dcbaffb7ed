variable "node_addresses" {
  description = "IP addresses of the Nomad nodes."
  type        = set(string)
}

variable "balancer_cidr" {
  description = "The network that the balancer connects from."
  type        = string
}

variable "certificate" {
  description = "The certificate for *.example.com and then its chain, in PEM."
  type        = string
}

variable "private_key" {
  description = "The certificate's key, in PEM."
  type        = string
  sensitive   = true
}
