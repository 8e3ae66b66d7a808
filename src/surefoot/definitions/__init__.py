"""What users declare: tools, agents and flows, and the Context that they are written against."""
