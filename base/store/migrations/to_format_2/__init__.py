"""From format 1 to format 2, in which each text has one record and one owner."""
