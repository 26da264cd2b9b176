"""The experiments of the PJA paper, by Laumonier and Chaib-draa, and what they show here."""
