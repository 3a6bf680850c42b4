"""From any model's scores and a preference to labels. It knows no network and no runner."""
