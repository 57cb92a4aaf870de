"""The mathematics that rules rows out, which every engine shares."""
