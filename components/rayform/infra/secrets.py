"""A cluster's own SSH key and Ray token."""

import pulumi
import pulumi_random
import pulumi_tls

from rayform.core.names import digest
from rayform.infra.component import Component


class ClusterSecrets(Component):
    ssh_public_key: pulumi.Output[str]
    ssh_private_key: pulumi.Output[str]
    auth_token: pulumi.Output[str]

    def __init__(self, name: str, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("rayform:index:ClusterSecrets", name, opts)
        key = pulumi_tls.PrivateKey(self.child_name("ssh"), algorithm="ED25519", opts=self.child_options())
        token = pulumi_random.RandomPassword(
            self.child_name("token"), length=48, special=False, opts=self.child_options()
        )
        self.ssh_public_key = key.public_key_openssh.apply(str.strip)
        self.ssh_private_key = pulumi.Output.secret(key.private_key_openssh)
        self.auth_token = pulumi.Output.secret(token.result)
        self.publish("ssh_public_key", "ssh_private_key", "auth_token")

    def name_for_key(self, name: str) -> pulumi.Output[str]:
        """Gives `name` for the stack's first key and a longer one for a later key, so that two can exist at once."""
        own = self.ssh_public_key.apply(lambda key: digest(key, 6))
        both = pulumi.Output.all(own, self.pin("first-key", own))
        return both.apply(lambda known: name if known[0] == known[1] else f"{name}-{known[0]}")
