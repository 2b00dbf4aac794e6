"""From a Heart to a tetrahedral mesh."""
