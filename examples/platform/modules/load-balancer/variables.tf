variable "name" {
  description = "Names the balancer in HAProxy's logs and statistics."
  type        = string

  validation {
    condition     = can(regex("^[\\w.-]+$", var.name))
    error_message = "A name is letters, digits, dots, hyphens and underscores."
  }
}

variable "ports" {
  description = "Ports to listen on. Each leads to the same port of a target."
  type        = list(number)
}

variable "health_check_port" {
  description = "A target gets traffic while this port of it accepts connections."
  type        = number
}

variable "health_check_path" {
  description = "If set, that port must also answer this path with a success, as a pool's health_port does /ping."
  type        = string
  default     = null

  validation {
    condition     = var.health_check_path == null || can(regex("^/[\\w./-]*$", var.health_check_path))
    error_message = "A path starts with a slash, and has letters, digits, dots, hyphens, underscores and slashes."
  }
}

variable "targets" {
  description = "IP addresses of the Nomad nodes."
  type        = set(string)
}

variable "protocol" {
  description = "With tcp, like a network balancer, it retries a failed connection. With http it retries a failed request too."
  type        = string
  default     = "tcp"

  validation {
    condition     = contains(["tcp", "http"], var.protocol)
    error_message = "The protocol is tcp or http."
  }
}

variable "proxy_protocol" {
  description = "Whether to tell the targets each client's address. The pool or the service must list the balancer in proxy_protocol_trusted_cidrs."
  type        = bool
  default     = false
}
