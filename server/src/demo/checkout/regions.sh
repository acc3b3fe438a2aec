#!/usr/bin/env bash

pick_region() {
    local REGIONS=("eastus" "eastus2" "northeurope" "uksouth" "westeurope" "canadacentral" "centralus" "westus3")
    echo "${REGIONS[RANDOM % ${#REGIONS[@]}]}"
}

pick_gpu_region() {
    local REGIONS=("eastus" "eastus2" "northeurope" "uksouth" "westeurope" "canadacentral" "centralus" "westus3")
    echo "${REGIONS[RANDOM % ${#REGIONS[@]}]}"
}
