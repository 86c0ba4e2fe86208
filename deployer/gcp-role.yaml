# What the deployer needs for pulumi up, refresh and destroy, and for rayform's commands:
#   gcloud iam roles create rayformDeployer --project YOUR-PROJECT --file deployer/gcp-role.yaml
# It can set the project's IAM policy, so give it only to those whom you would trust as the project's owner.
title: rayform deployer
description: Creates, updates, reaches and destroys Ray clusters with rayform.
stage: GA
includedPermissions:
  # Enabling APIs. Google checks `use` when the project is the caller's quota project.
  - resourcemanager.projects.get
  - serviceusage.operations.get
  - serviceusage.services.enable
  - serviceusage.services.get
  - serviceusage.services.list
  - serviceusage.services.use
  # The nodes' service accounts, the head's roles, and their grants on the project.
  - iam.roles.create
  - iam.roles.delete
  - iam.roles.get
  - iam.roles.undelete
  - iam.roles.update
  - iam.serviceAccounts.create
  - iam.serviceAccounts.delete
  - iam.serviceAccounts.get
  - iam.serviceAccounts.getIamPolicy
  - iam.serviceAccounts.setIamPolicy
  - iam.serviceAccounts.update
  - resourcemanager.projects.getIamPolicy
  - resourcemanager.projects.setIamPolicy
  # The network, its subnet, firewall rules and Cloud NAT.
  - compute.firewalls.create
  - compute.firewalls.delete
  - compute.firewalls.get
  - compute.firewalls.update
  - compute.globalOperations.get
  - compute.networks.create
  - compute.networks.delete
  - compute.networks.get
  - compute.networks.updatePolicy
  - compute.regionOperations.get
  - compute.routers.create
  - compute.routers.delete
  - compute.routers.get
  - compute.routers.update
  - compute.subnetworks.create
  - compute.subnetworks.delete
  - compute.subnetworks.get
  - compute.subnetworks.getIamPolicy
  - compute.subnetworks.setIamPolicy
  - compute.subnetworks.setPrivateIpGoogleAccess
  - compute.subnetworks.update
  # Machine types, machine images and placement groups.
  - compute.images.get
  - compute.images.getFromFamily
  - compute.images.getIamPolicy
  - compute.images.setIamPolicy
  - compute.machineTypes.list
  - compute.resourcePolicies.create
  - compute.resourcePolicies.delete
  - compute.resourcePolicies.get
  - compute.resourcePolicies.update
  # Reservations and Filestore instances that the spec names.
  - compute.futureReservations.list
  - compute.reservations.list
  - file.instances.get
  # Launching, labelling and deleting nodes.
  - compute.disks.create
  - compute.disks.setLabels
  - compute.images.useReadOnly
  - compute.instances.create
  - compute.instances.delete
  - compute.instances.get
  - compute.instances.list
  - compute.instances.setLabels
  - compute.instances.setMetadata
  - compute.instances.setServiceAccount
  - compute.instances.setTags
  - compute.resourcePolicies.use
  - compute.subnetworks.use
  - compute.subnetworks.useExternalIp
  - compute.zoneOperations.get
  - iam.serviceAccounts.actAs
  # Reaching the head.
  - iap.tunnelInstances.accessViaIAP
  # The bucket for results, and the nodes' grants on buckets and container images.
  - artifactregistry.repositories.getIamPolicy
  - artifactregistry.repositories.setIamPolicy
  - storage.buckets.create
  - storage.buckets.delete
  - storage.buckets.get
  - storage.buckets.getIamPolicy
  - storage.buckets.list
  - storage.buckets.setIamPolicy
  - storage.buckets.update
  # `rayform cp`, and the records of jobs and shutdowns.
  - storage.objects.create
  - storage.objects.delete
  - storage.objects.get
  - storage.objects.list
  # The quotas that `rayform doctor` reads.
  - compute.projects.get
  - compute.regions.get
