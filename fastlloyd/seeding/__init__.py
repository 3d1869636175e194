"""Starting centres: k-means++, k-means|| and random rows."""
