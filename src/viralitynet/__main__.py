from viralitynet.cli import main

main()
