from trinity_tf.cli.main import main

main()
