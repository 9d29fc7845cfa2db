"""What the reconcilers share: settings, the frame around a reconcile, watches and server-side apply."""
