"""The nodes, pods and other objects, and the columns and indexes over them."""
