variable "traefik_path" {
  description = "Where the nodes have Traefik."
  type        = string
}

variable "ports" {
  description = "The pool's ports on each node."
  type        = object({ http = number, https = number, tcp = number })
  default     = { http = 80, https = 443, tcp = 3000 }
}

variable "acme_directory_url" {
  description = "The directory of an ACME server."
  type        = string
}

variable "acme_ca_pem" {
  description = "The CA of that server's own certificate."
  type        = string
}

variable "new_agent" {
  description = "HTTP address of the Consul agent that joins."
  type        = string
}

variable "consul_server" {
  description = "Gossip address of a Consul server."
  type        = string
}
