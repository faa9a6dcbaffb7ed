variable "nomad_address" {
  description = "Nomad's HTTP API, as the runner reaches it."
  type        = string
}

variable "consul_address" {
  description = "Consul's HTTP API, as the runner reaches it."
  type        = string
}

variable "ca_pem" {
  description = "CA of both APIs, unless it is a public one."
  type        = string
  default     = null
}

variable "cert_pem" {
  description = "Client certificate, if the APIs ask for one."
  type        = string
  default     = null
}

variable "key_pem" {
  description = "Key of the client certificate."
  type        = string
  default     = null
  sensitive   = true
}
