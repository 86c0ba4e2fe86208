"""Plain types and pure rules that every other part shares. No Pulumi, no Ray and no cloud SDK."""
