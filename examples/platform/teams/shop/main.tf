# An app team's workspace needs nothing from the platform's state.
module "shop" {
  source = "../../modules/app"
  name   = "shop"
}

module "wiki" {
  source        = "../../modules/app"
  name          = "wiki"
  discovery     = "consul"
  allowed_cidrs = [var.office_cidr]
}

variable "office_cidr" {
  type = string
}
