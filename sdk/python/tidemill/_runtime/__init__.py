"""What runs inside the component: the guest side of docs/writing-an-sdk.md."""
