variable "name" {
  description = "The app's service, which is also the first label of its host."
  type        = string
}

variable "discovery" {
  description = "Where the service is registered: mesh, consul or nomad."
  type        = string
  default     = "mesh"
}

variable "allowed_cidrs" {
  description = "The clients that may connect. Null allows all."
  type        = set(string)
  default     = null
}
