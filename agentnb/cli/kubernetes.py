"""`agentnb kubernetes`: what a cluster needs before it can run sandboxes."""

import json

import click

_ROLE = """\
# Bind this in a namespace that holds only sandboxes: it allows `exec` in every pod there.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: agentnb
  namespace: {namespace}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  # A WebSocket is opened with GET. Newer API servers also ask for `create`.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
"""


@click.group()
def kubernetes() -> None:
    """Print what a cluster needs to run sandboxes."""


@kubernetes.command()
@click.option("--base-image", metavar="IMAGE", help="Default: the `base_image` setting, or python:X.Y-slim.")
def dockerfile(base_image: str | None) -> None:
    """Print a Dockerfile for the sandbox's image, with the library versions of this environment.

    Run it in the kernel's environment. Build and push the image, and name it in the `image` setting.
    """
    from agentnb.sandbox.backends import images
    from agentnb.sandbox.packages import gather
    from agentnb.settings import Settings

    settings = Settings.load()
    click.echo(images.dockerfile(base_image or settings.base_image, gather(settings.packages, "built").pins))


@kubernetes.command()
@click.option("-n", "--namespace", default="agentnb", show_default=True, help="Where sandboxes run.")
def role(namespace: str) -> None:
    """Print the Role that a kernel needs, for `kubectl apply -f -`."""
    click.echo(_ROLE.format(namespace=json.dumps(namespace)), nl=False)
