provider=registry.terraform.io/terraformprovideringress/ingress

for zip in terraform-provider-ingress_*.zip; do
  IFS=_ read -r _ version platform <<<"${zip%.zip}"
  mkdir -p "terraform.d/plugins/$provider/$version"
  unzip -q "$zip" -d "terraform.d/plugins/$provider/$version/$platform" && rm "$zip"
  terraform providers lock -fs-mirror=terraform.d/plugins -platform="$platform" "$provider"
done

git add --force terraform.d .terraform.lock.hcl
