# What the scripted agent learns, by day. Everyone and everything here is made up.
customer:
  0: "Company: Larkspur Bakery, a wholesale bakery in Leeds"
  1: "Contact: Priya Raman, head of operations"
  2: "Email: priya@larkspur.example"
  5: "Business: supplies bread to 60 cafes and two hotels"
  9: "Prefers short answers with numbered steps"
  14: "Phone: 0113 496 0123, mornings only"
  20: "Staff: 45 employees at two sites"
  26: "Prefers email to calls, and dislikes surveys"
  33: "Billing: Pro plan at 290 GBP a month, paid by direct debit"
  41: "Invoices go to accounts@larkspur.example on the 1st"
  48: "Wants to be told of maintenance a week ahead"
  55: "Revenue: about 3 million GBP a year, growing fast"
  62: "The subscription renews each April, with a 10% discount"
  69: "Backup contact: Tom Okafor, night shift lead"
  76: "Likes screenshots better than videos"
  120: "Opened a third site, in York"

project:
  3: "Goal: move all orders from spreadsheets to the ordering system."
  8: "We decided to use PostgreSQL for the order database."
  15: "- [x] Import the product catalogue"
  22: "Orders close at 8 pm for delivery the next morning."
  30: "As mentioned before, we use PostgreSQL for the order database."
  38: "- [x] Set up accounts for the delivery drivers"
  47: "The hotels send their orders as CSV files."
  58: "It is worth noting that orders close at 8 pm for delivery the next morning."
  70: "- [x] Train the night shift on the packing screen"
  83: "Just to confirm, the hotels send their orders as CSV files."
  95: "Standing orders must skip bank holidays."
  104: "- [x] Move the first 20 cafes over"
  113: "Remember that standing orders must skip bank holidays."
  124: "- [ ] Move the two hotels over"
  140: "The York site goes live after the hotels."
  165: "- [ ] Switch off the old spreadsheets"

known_issues:
  6: "Labels print blank after a power cut; restart the print service."
  24: "The stock page is slow in Safari; Firefox is fine."
  44: "CSV files with semicolons fail to import; save them with commas."
  66: "Password reset mails land in spam; allow our sender address."
  88: "Route maps omit new postcodes until the monthly update."
  109: "The packing screen logs out after an hour; tick 'stay signed in'."
  128: "Credit notes round to the nearest pound in the PDF only."
  147: "Two tabs on one order overwrite each other; use one tab."
  161: "The York scanner drops off the Wi-Fi near the ovens."
  174: "Weekly totals count Sunday twice when the clocks change."

# The demo later looks for the first two.
interactions:
  11: "Priya mentioned that the spare key to the server cupboard is taped under the flour scales."
  52: "Refunded invoice INV-2291, which had been charged twice."
  101: "Tom reported a 40-minute outage during the night bake; the cause was an expired certificate."

# On other days, one of these happens at one of the cafes.
routine:
  - "Corrected a standing order for {cafe}."
  - "Resent last month's statement to {cafe}."
  - "Showed Priya how to pause deliveries to {cafe}."
  - "Traced a missing tray of rolls for {cafe}."
  - "Added a second delivery address for {cafe}."
  - "Reset the login of the manager at {cafe}."
  - "Explained a price change to {cafe}."
cafes: [Kirkgate Coffee, The Copper Pot, Mill Lane Deli, Cafe Juniper, Otley Tea Rooms, The Wharf, Bean There, Northside Canteen, Park Kiosk]

# Stored straight in the archive, with tags.
archive:
  4: {content: "The contract promises a first answer within four working hours.", tags: [contract]}
  36: {content: "To restore an order, open its history and choose the version to keep.", tags: [how-to]}
  79: {content: "To add a driver, invite them under Team and assign a route.", tags: [how-to]}
  102: {content: "After the outage, certificates renew by themselves 30 days early.", tags: [incident]}
  150: {content: "The contract was extended to cover the York site.", tags: [contract]}
